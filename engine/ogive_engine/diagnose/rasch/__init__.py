"""Tests of the Rasch family, most of them given the raw scores."""
