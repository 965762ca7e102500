"""What the output should be, by the host's reckoning, and whether the device's agrees."""

from microtick.sources.reference.blind_spots import BlindSpot, all_blind, blind_spots, witnesses
from microtick.sources.reference.check import Mismatch, largest_difference
from microtick.sources.reference.expected import Expected, Reference
from microtick.sources.reference.joined import JoinedReference
from microtick.sources.reference.streams import expect_recordings, reference_of_windows
