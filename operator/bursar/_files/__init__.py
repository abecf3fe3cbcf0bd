"""Reading what people hand to bursar: any encoding, spreadsheets as they are saved, and JSON or YAML within limits."""
