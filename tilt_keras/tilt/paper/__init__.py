"""The paper's comparison of models, as one job that resumes."""
