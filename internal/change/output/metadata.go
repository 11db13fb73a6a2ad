package output

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"

	"gresgen/internal/text"
)

// accessACL is the extended attribute that holds a file's ACL.
const accessACL = "system.posix_acl_access"

// copyMetadata gives a new file the old one's owner, ACL and extended attributes,
// which include an SELinux label.
func (f *File) copyMetadata(to *os.File) error {
	owner := f.info.Sys().(*syscall.Stat_t)
	if err := to.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("its owner cannot be kept (%w); run gresgen as root or as that user", text.Cause(err))
	}
	wanted, err := attributesOf(f.Target)
	if err != nil {
		return err
	}
	present, err := attributesOf(to.Name())
	if err != nil {
		return err
	}
	// The directory may have passed on an ACL that the old file did not have.
	if present[accessACL] != nil && wanted[accessACL] == nil {
		if err := syscall.Removexattr(to.Name(), accessACL); err != nil {
			return err
		}
	}
	maps.DeleteFunc(wanted, func(name string, value []byte) bool {
		signsOldContent := name == "security.ima" || name == "security.evm"
		return signsOldContent || present[name] != nil && bytes.Equal(present[name], value)
	})
	for name, value := range wanted {
		if err := syscall.Setxattr(to.Name(), name, value, 0); err != nil {
			return fmt.Errorf("its attribute %s cannot be kept (%w); run gresgen as root", name, err)
		}
	}
	return nil
}

func attributesOf(path string) (map[string][]byte, error) {
	// Linux limits both the list of names and each value to this size.
	buffer := make([]byte, 64<<10)
	size, err := syscall.Listxattr(path, buffer)
	if errors.Is(err, syscall.ENOTSUP) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	attributes := map[string][]byte{}
	for _, name := range strings.FieldsFunc(string(buffer[:size]), func(r rune) bool { return r == 0 }) {
		size, err := syscall.Getxattr(path, name, buffer)
		if err != nil {
			return nil, fmt.Errorf("its attribute %s cannot be read: %w", name, err)
		}
		attributes[name] = append([]byte{}, buffer[:size]...)
	}
	return attributes, nil
}
