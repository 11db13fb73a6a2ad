package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"gresgen/internal/text"
)

// maxSize is the limit on an inventory's JSON; a node with 56 slices needs about 22 KiB.
const maxSize = 1 * text.MiB

// The advice at the end of Read's errors.
const (
	saveAgain = "save the output of `gresgen probe` again"
	makeOne   = "make one with `gresgen probe`"
)

// Read decodes and validates an inventory. Fields that it does not know are
// ignored, so that a later gresgen can add facts without a new version.
func Read(r io.Reader) (*Inventory, error) {
	data, err := text.Read(r, maxSize)
	if err != nil {
		return nil, err
	}
	trimmed := bytes.TrimSpace(data)
	if len(trimmed) == 0 {
		return nil, errors.New("it is empty; " + saveAgain)
	}
	if trimmed[0] != '{' {
		return nil, errors.New("it is not a JSON object, so it is not an inventory; " + makeOne)
	}
	var inv Inventory
	err = json.Unmarshal(data, &inv)
	if err != nil {
		// A later version may not fit these types. Its version is then the more useful message.
		inv.Version = versionOf(data)
	}
	switch {
	case inv.Version > Version:
		return nil, fmt.Errorf("it has version %d, newer than the %d that this gresgen reads; upgrade gresgen",
			inv.Version, Version)
	case err != nil:
		return nil, explainJSONError(err, data)
	case inv.Version < 1 || inv.GPUs == nil:
		return nil, errors.New(`"version" or "gpus" is missing, so it is not an inventory; ` + makeOne)
	}
	inv.Sort()
	if err := inv.Validate(); err != nil {
		return nil, err
	}
	return &inv, nil
}

// versionOf returns the "version" field, or 0 if it cannot be read.
func versionOf(data []byte) int {
	var head struct{ Version int }
	_ = json.Unmarshal(data, &head)
	return head.Version
}

func explainJSONError(err error, data []byte) error {
	if endsEarly(data) {
		return fmt.Errorf("it is cut short at line %d; %s", lineAt(data, int64(len(data))), saveAgain)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		number := lineAt(data, syntax.Offset-1)
		line := bytes.TrimSpace(bytes.Split(data, []byte("\n"))[number-1])
		return fmt.Errorf("line %d is not valid JSON: %s: %w", number, text.Quote(string(line)), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		line := lineAt(data, mismatch.Offset)
		return fmt.Errorf("line %d: %q cannot be a JSON %s", line, mismatch.Field, mismatch.Value)
	}
	return err
}

// endsEarly reports whether data stops in the middle of a JSON value. It uses a
// Decoder because json.Unmarshal reports this as an ordinary syntax error.
func endsEarly(data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimSpace(data)))
	var value json.RawMessage
	return errors.Is(decoder.Decode(&value), io.ErrUnexpectedEOF)
}

func lineAt(data []byte, offset int64) int {
	end := max(min(int(offset), len(data)), 0)
	return 1 + bytes.Count(data[:end], []byte("\n"))
}

// JSON returns the inventory as indented JSON.
func (inv *Inventory) JSON() ([]byte, error) {
	written := *inv
	if written.GPUs == nil {
		// Read requires "gpus" to be a list, and nil would be written as null.
		written.GPUs = []GPU{}
	}
	data, err := json.MarshalIndent(&written, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(data, '\n'), nil
}
