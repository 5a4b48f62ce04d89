"""What users may pass, and its way into the one form that the ops take."""
