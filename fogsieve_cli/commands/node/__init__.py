"""The commands that work on one site: teaching, predicting, its cameras and its inbox."""
