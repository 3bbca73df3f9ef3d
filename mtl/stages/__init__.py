"""One module per stage of the job. A stage never imports another."""
