# Records mice.json, from the repository's root: Rscript tests/publication/record_mice.R
suppressMessages({library(mice); library(ordinal); library(jsonlite)})
set.seed(1)
trial <- read.csv("src/popm/datasets/streptomycin.csv", stringsAsFactors = TRUE)
trial <- trial[c("rad_num", "arm", "baseline_condition", "baseline_cavitation")]
gaps <- sort(sample(nrow(trial), 30))
trial$baseline_condition[gaps] <- NA
imputed <- mice(trial, m = 8, printFlag = FALSE)
fits <- with(imputed, clm(ordered(rad_num) ~ arm + baseline_condition + baseline_cavitation))
pooled <- pool(fits)
table <- summary(pooled, conf.int = TRUE)
# mice's D1 calls this, but cannot line up the thresholds of two clm fits.
d1 <- function(term) {
  own <- grep(term, names(coef(fits$analyses[[1]])))
  estimates <- matrix(sapply(fits$analyses, function(fit) coef(fit)[own]), length(own))
  matrices <- array(sapply(fits$analyses, function(fit) vcov(fit)[own, own]), c(length(own), length(own), 8))
  test <- mitml:::.D1(estimates, matrices, df.com = pooled$pooled$dfcom[1])
  c(test$k, test$v, test$F, pf(test$F, test$k, test$v, lower.tail = FALSE))
}
write_json(list(
  gaps = gaps - 1, imputations = t(as.matrix(imputed$imp$baseline_condition)),
  estimate = table$estimate, se = table$std.error, df = table$df, p = table$p.value,
  lower = table$`2.5 %`, upper = table$`97.5 %`, fmi = pooled$pooled$fmi,
  d1 = lapply(c("arm", "baseline_condition", "baseline_cavitation"), d1)
), "tests/publication/mice.json", digits = 10)
