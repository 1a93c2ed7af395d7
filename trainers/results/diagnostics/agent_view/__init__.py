"""What each behavior has lately seen and done, for the page and for TensorBoard."""
