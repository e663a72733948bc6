"""What encryption costs on this machine. Every timed result is also checked to be right."""

# With fewer, the leverage guard changes the columns, and the model is no longer scikit-learn's.
LEAST_ROWS_A_COLUMN = 10
USUAL_COLUMNS = 23
