FROM python:3.11-slim

RUN useradd --create-home --uid 10001 ogive
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source

USER 10001
WORKDIR /home/ogive
# Compiled kernels are kept per processor model. On another model than the builder's, the first
# start compiles them again, and so does every start unless this folder is writable.
ENV NUMBA_CACHE_DIR=/home/ogive/kernels
RUN python -c "from ogive_engine.warm_up import warm_up; warm_up()"

EXPOSE 8000
ENTRYPOINT ["ogive"]
CMD ["serve", "--host", "0.0.0.0"]
