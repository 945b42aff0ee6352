"""Model inspection: explanations, audits, embedding maps and reports."""
