"""What a fit with an ability that changes says of its learners, its growth and its items."""
