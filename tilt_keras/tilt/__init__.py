"""The tilt task: measuring and straightening photos, and training, exporting and scoring the model for it."""
