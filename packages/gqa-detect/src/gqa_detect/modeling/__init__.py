"""The heads: region classifiers, RelDN, and the frequency priors that they start from."""
