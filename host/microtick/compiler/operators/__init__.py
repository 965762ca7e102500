"""The vocabulary that all frontends produce. Each operator carries its reference definition."""
