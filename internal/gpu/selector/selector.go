// Package selector has the two rules that hold wherever selectors pick devices: which
// of several wins, and when one is said to match nothing.
package selector

import (
	"maps"
	"slices"

	"gresgen/generator/inventory"
)

// Use is what becomes of a device.
type Use int

// The uses.
const (
	// Offer gives the device to jobs that ask for a GPU.
	Offer Use = iota
	// Fence hides it from jobs.
	Fence
	// Omit leaves it out of every GRES, so that every job can open it.
	Omit
)

// Rule is a selector, or something that has one.
type Rule interface{ Matches(inventory.Device) bool }

// Last returns the last of the rules that picks a device, which is the one that counts.
func Last[R Rule](rules []R, d inventory.Device) (rule R, isPicked bool) {
	for _, candidate := range slices.Backward(rules) {
		if candidate.Matches(d) {
			return candidate, true
		}
	}
	return rule, false
}

// Decide returns what the selectors make of a device, and the one that decides it.
// --include wins over --exclude, and that over --omit.
func Decide[R Rule](include, exclude, omit []R, d inventory.Device) (use Use, by R, isPicked bool) {
	if by, isPicked = Last(include, d); isPicked {
		return Offer, by, true
	}
	if by, isPicked = Last(exclude, d); isPicked {
		return Fence, by, true
	}
	by, isPicked = Last(omit, d)
	return Omit, by, isPicked
}

// Usage records which selectors pick a device on any node, since one list of them serves
// a whole fleet. It is keyed by their origins.
type Usage map[string]bool

// Add records what a selector picks among one node's devices.
func (u Usage) Add(origin string, rule Rule, devices []inventory.Device) {
	if len(devices) > 0 {
		u[origin] = u[origin] || slices.ContainsFunc(devices, rule.Matches)
	}
}

// Include adds what is known from other nodes.
func (u Usage) Include(other Usage) {
	for origin, isUsed := range other {
		u[origin] = u[origin] || isUsed
	}
}

// Warnings returns a message for each selector that picks nothing.
func (u Usage) Warnings() (warnings []string) {
	for _, origin := range slices.Sorted(maps.Keys(u)) {
		if !u[origin] {
			warnings = append(warnings, origin+" matches no device; `gresgen list` shows what there is")
		}
	}
	return warnings
}
