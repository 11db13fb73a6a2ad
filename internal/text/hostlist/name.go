package hostlist

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/text"
)

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

// ValidName reports whether name can be used in a list as one host.
func ValidName(name string) bool {
	if name == "" || len(name) > MaxNameLength || strings.HasPrefix(name, "-") {
		return false
	}
	reserved := strings.EqualFold(name, "DEFAULT") || strings.EqualFold(name, "ALL")
	onlyNameCharacters := strings.TrimLeft(name, nameCharacters) == ""
	return onlyNameCharacters && !reserved
}

// Names reads a list that a user has typed, and returns its names sorted and each once.
func Names(list string) ([]string, error) {
	names, err := Expand(list)
	if err != nil {
		return nil, err
	}
	isInvalid := func(name string) bool { return !ValidName(name) }
	// Slurm would also split at white space, but a value with a space is more likely a mistake.
	if len(names) == 0 || strings.ContainsAny(list, " \t\n") || slices.ContainsFunc(names, isInvalid) {
		return nil, fmt.Errorf("%s is not a node name, or a hostlist such as gpu[01-16]", text.Quote(list))
	}
	return Sorted(names), nil
}

// Sorted returns the names in the order of Compare, and each once.
func Sorted(names []string) (sorted []string) {
	// Each name is split only once, since a fleet's lists are long.
	all := make([]numbered, len(names))
	for i, name := range names {
		all[i] = splitNumber(name)
	}
	slices.SortFunc(all, numbered.compare)
	for _, name := range slices.Compact(all) {
		sorted = append(sorted, name.text)
	}
	return sorted
}

// Set returns the names as a set.
func Set(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
