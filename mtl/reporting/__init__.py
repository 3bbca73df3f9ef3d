"""Progress, plots and the HTML report."""
