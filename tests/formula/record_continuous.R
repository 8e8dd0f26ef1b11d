# Records rms's orm on a simulated table: Rscript record_continuous.R > continuous.json
suppressMessages({library(rms); library(splines); library(jsonlite)})
set.seed(1)
n <- 260
table <- data.frame(x = round(rnorm(n), 2), age = sample(18:70, n, TRUE),
                    arm = sample(c("a", "b"), n, TRUE), site = sample(40, n, TRUE))
table$y <- round(exp(2 + 0.5 * (table$x + sin(table$age / 12) + (table$arm == "b") + rlogis(n))), 2)
columns <- function(rows) with(rows, cbind(x, predict(ns(table$age, 3), age), b = arm == "b"))
new <- table[1:3, ]

record <- function(family) {
  X <- columns(table); colnames(X) <- paste0("v", 1:5)
  data <- data.frame(X, y = table$y)
  fit <- orm(y ~ v1 + v2 + v3 + v4 + v5, data, family = family, x = TRUE, y = TRUE, eps = 1e-10)
  X <- columns(new); colnames(X) <- paste0("v", 1:5)
  slopes <- -seq_len(fit$non.slopes)
  errors <- function(fit) unname(sqrt(diag(as.matrix(vcov(fit, intercepts = "all")))))
  limits <- function(found) lapply(c(list(estimate = found), attr(found, "limits")), as.vector)
  list(
    coef = unname(coef(fit)[slopes]), coef_se = errors(fit)[slopes],
    thresholds = -unname(coef(fit)[-slopes])[seq(1, fit$non.slopes, 20)],
    threshold_se = errors(fit)[seq(1, fit$non.slopes, 20)],
    log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit),
    mean = limits(Mean(fit)(X = X, conf.int = 0.95)),
    median = limits(Quantile(fit)(0.5, X = X, conf.int = 0.95)),
    decile = limits(Quantile(fit)(0.9, X = X, conf.int = 0.95)),
    # ExProb is the share from a value up, which is the share above it where no row has that value.
    above = limits(ExProb(fit)(X = X, y = 12.345, conf.int = 0.95))
  )
}

# rms names a link for the share above a value, so its loglog is the mirror image of ordinal's.
fits <- lapply(c(logit = "logistic", probit = "probit", cloglog = "loglog", cauchit = "cauchit"),
               record)
cat(toJSON(list(rms = as.character(packageVersion("rms")), table = as.list(table), fits = fits),
           digits = 9, auto_unbox = TRUE), "\n")
