// Package text reads users' files within a size limit, and makes text from
// outside the program safe to print in messages.
package text

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// MiB is the unit in which size limits are stated.
const MiB = 1 << 20

// ReadRaw reads all of r, or fails if it holds more than limit bytes.
func ReadRaw(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, Cause(err)
	}
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit/MiB)
	}
	return data, nil
}

// Read is ReadRaw with the result in UTF-8 and without a byte-order mark.
func Read(r io.Reader, limit int) ([]byte, error) {
	data, err := ReadRaw(r, limit)
	if err != nil {
		return nil, err
	}
	return newDecoder().Bytes(data)
}

// Decode returns r in UTF-8 and without a byte-order mark, for input that is read piece by piece.
func Decode(r io.Reader) io.Reader { return newDecoder().Reader(r) }

func newDecoder() *encoding.Decoder {
	return &encoding.Decoder{Transformer: unicode.BOMOverride(unicode.UTF8.NewDecoder())}
}

// FromFile applies read, which is Read or ReadRaw, to the file at path.
func FromFile(path string, limit int, read func(io.Reader, int) ([]byte, error)) ([]byte, error) {
	return fromFile(path, os.O_RDONLY, limit, read)
}

// FromKernelFile reads one of the hundreds of small files in /proc and /sys that a probe needs.
// Without O_NONBLOCK, Go spends four more system calls on each.
func FromKernelFile(path string) ([]byte, error) {
	return fromFile(path, os.O_RDONLY|syscall.O_NONBLOCK, MiB, ReadRaw)
}

func fromFile(path string, flags, limit int, read func(io.Reader, int) ([]byte, error)) ([]byte, error) {
	f, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, Cause(err))
	}
	defer f.Close()
	data, err := read(f, limit)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return data, nil
}

// MaxConfigSize bounds one of Slurm's files, and also a file with all that it includes.
const MaxConfigSize = 64 * MiB
