"""Puts the API together."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from ogive_service import analyses, datasets, links, probes, webhooks
from ogive_service.access import sign_in
from ogive_service.access.gate import Gate
from ogive_service.banks import catalog, items, learners, log, scores, versions
from ogive_service.description import DescribedApi
from ogive_service.edge import Edge
from ogive_service.jobs import downloads, life_cycle, outputs
from ogive_service.jobs import learners as job_learners
from ogive_service.pages import banks as bank_pages
from ogive_service.pages import routes as pages
from ogive_service.pages.refusals import ProblemPages
from ogive_service.problems import answer_to
from ogive_service.services import Services

ROUTERS = [
    analyses.router,
    datasets.router,
    life_cycle.router,
    outputs.router,
    downloads.router,
    job_learners.router,
    pages.router,
    bank_pages.router,
    catalog.router,
    versions.router,
    items.router,
    scores.router,
    learners.router,
    log.router,
    links.router,
    webhooks.router,
    probes.router,
    sign_in.router,
]


def create_app(
    start: Callable[[], AbstractContextManager[Services]] | None = None, *, is_aside: bool = False
) -> FastAPI:
    """`start` brings up what the routes need. Without it the app can only describe itself."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Services]]:
        assert start is not None
        with start() as services:
            yield {"services": services}

    app = DescribedApi(
        title="Ogive",
        version=version("ogive"),
        summary="Calibrates item response models, scores persons and tests the fit.",
        lifespan=lifespan,
        # A request that is answered aside has passed them already.
        middleware=[] if is_aside else [Middleware(each) for each in (ProblemPages, Edge, Gate)],
        # All other exceptions reach `Edge`.
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", pages.STATIC_FILES)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return answer_to(error)
