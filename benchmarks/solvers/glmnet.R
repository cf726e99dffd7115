# The server of glmnet.py: one response line for each request line. Arrays are files of doubles in data_directory.
suppressMessages(library(glmnet))
data_directory <- commandArgs(trailingOnly = TRUE)[1]

read_array <- function(name) {
  path <- file.path(data_directory, name)
  readBin(path, "double", file.size(path) / 8)
}
read_clocks <- function() c(as.numeric(Sys.time()), sum(proc.time()[1:2]))

load_problem <- function(family, l1_ratio, intercept, sparse, bound) {
  shape <- read_array("shape")
  x <- if (as.logical(sparse)) {
    Matrix::sparseMatrix(i = read_array("rows"), p = read_array("starts"), x = read_array("values"),
                         dims = shape, index1 = FALSE)
  } else {
    matrix(read_array("values"), shape[1])
  }
  y <- drop(matrix(read_array("y"), shape[1]))
  if (family == "cox") colnames(y) <- c("time", "status")
  if (family == "gamma") family <- Gamma("log")
  list(x = x, y = y, lambda = read_array("lambda"), fold = read_array("fold"),
       family = family, alpha = as.numeric(l1_ratio), intercept = as.logical(intercept), bound = as.numeric(bound))
}

write_coefficients <- function(coefs) {
  if (identical(problem$family, "cox")) coefs <- rbind(0, coefs)  # The row of the intercept.
  writeBin(unlist(lapply(c(coefs), as.vector), use.names = FALSE), file.path(data_directory, "coef"))
}

# Each of these returns the wall time, the CPU time and the selected lambda.
time_fit <- function(problem, solver, thresh, ...) {
  glmnet.control(fdev = 0, devmax = 1)  # Disable early termination of a path.
  glmnet.control(epsnr = 10 * as.numeric(thresh), mxitnr = 100)  # The outer loop for Gamma, at the default ratio.
  start <- read_clocks()
  fit <- solver(problem$x, problem$y, family = problem$family, alpha = problem$alpha, lambda = problem$lambda,
                intercept = problem$intercept, standardize = FALSE, thresh = as.numeric(thresh), maxit = 1e7,
                lower.limits = -problem$bound, upper.limits = problem$bound, ...)
  elapsed <- read_clocks() - start
  write_coefficients(coef(if (inherits(fit, "cv.glmnet")) fit$glmnet.fit else fit))
  c(elapsed, NaN)
}

time_default_cv <- function(problem) {
  glmnet.control(factory = TRUE)
  set.seed(0)
  start <- read_clocks()
  fit <- cv.glmnet(problem$x, problem$y, family = problem$family, alpha = problem$alpha)
  elapsed <- read_clocks() - start
  write_coefficients(coef(fit, s = "lambda.min"))
  c(elapsed, fit$lambda.min)
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, " ")[[1]]
  response <- suppressWarnings(switch(words[1],
    load = { problem <- do.call(load_problem, as.list(words[-1])); 0 },
    clock = read_clocks()[2],
    glmnet = time_fit(problem, glmnet, words[2]),
    cv.glmnet = time_fit(problem, cv.glmnet, words[2], foldid = problem$fold),
    default.cv.glmnet = time_default_cv(problem)
  ))
  cat(sprintf("%.17g", response), "\n")
  flush(stdout())
}
