package hostlist

import "strings"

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
