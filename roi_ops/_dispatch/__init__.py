"""The four ops behind every public function: their derivatives, registration and export."""
