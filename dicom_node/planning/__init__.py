"""What to do with a study: when it is whole, which series to analyse, and which results to send."""
