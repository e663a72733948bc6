"""The vertical job: training and prediction between parties that share customers."""
