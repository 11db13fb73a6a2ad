// Package errlist works with errors that errors.Join has put together.
package errlist

import (
	"errors"
	"fmt"
)

// Split undoes errors.Join. It returns nothing for nil.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined {
		return []error{err}
	}
	var all []error
	for _, inner := range joined.Unwrap() {
		all = append(all, Split(inner)...)
	}
	return all
}

// Prefix puts a name, such as a file's or a flag's, before each of the errors.
func Prefix(name string, err error) error {
	if name == "" {
		return err
	}
	all := Split(err)
	for i, one := range all {
		all[i] = fmt.Errorf("%s: %w", name, one)
	}
	return errors.Join(all...)
}
