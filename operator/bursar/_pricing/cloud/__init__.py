"""The public list prices of AWS and Azure."""
