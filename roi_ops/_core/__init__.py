"""What every layer shares: conventions, options and result tensors."""
