"""What containers should request, from what they have used."""
