"""The search for short formulas that fit: one loop that trims trees and grows them."""
