"""Answers from a published version: lists under its rules, baskets and explanations."""
