# Times an R peer: run.R PACKAGE TASK SCORES N_ITEMS ANSWER.
given <- setNames(as.list(commandArgs(TRUE)), c("package", "task", "scores", "n_items", "answer"))
library(given$package, character.only = TRUE)

bytes <- readBin(given$scores, "integer", file.size(given$scores), size = 1)
scores <- t(matrix(replace(bytes, bytes < 0, NA), as.integer(given$n_items)))
colnames(scores) <- sprintf("item%d", seq_len(ncol(scores)))

fitters <- list(
  mirt = function(task) {
    types <- c("rasch-mml" = "Rasch", "2pl" = "2PL", "3pl" = "3PL", gpcm = "gpcm", grm = "graded")
    # The same prior on guessing as Ogive's default.
    every <- paste0("1-", ncol(scores))
    model <- if (task == "3pl") paste0("F = ", every, "\nPRIOR = (", every, ", g, expbeta, 5, 17)") else 1
    mirt(scores, model, types[[task]], verbose = FALSE)
  },
  TAM = function(task) switch(task,
    "rasch-mml" = tam.mml(scores, verbose = FALSE),
    "rasch-jml" = tam.jml(scores, verbose = FALSE),
    tam.mml.2pl(scores, irtmodel = toupper(task), verbose = FALSE)),
  psychotools = function(task) raschmodel(scores),
  eRm = function(task) RM(scores))
readers <- list(
  mirt = function(fit) coef(fit, simplify = TRUE)$items[, c("a1", "d")],
  TAM = function(fit) cbind(fit$B[, 2, 1], -fit$xsi$xsi))

times <- numeric()
while (length(times) < 4 && sum(times) < 3) {
  began <- Sys.time()
  fit <- fitters[[given$package]](given$task)
  times <- c(times, as.numeric(difftime(Sys.time(), began, units = "secs")))
  fields <- sprintf('"seconds": %.6f', min(times))
  if (given$task == "2pl") {
    columns <- apply(readers[[given$package]](fit), 2, paste, collapse = ", ")
    fields <- c(fields, sprintf('"%s": [%s]', c("slopes", "intercepts"), columns))
  }
  writeLines(paste0("{", paste(fields, collapse = ", "), "}"), given$answer)
}
