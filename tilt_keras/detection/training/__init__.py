"""Detection as a task for the training loop: presets, samples, targets and losses."""
