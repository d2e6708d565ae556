"""A station's whole life: fifty products, and a hundred updates and corrections among them."""
