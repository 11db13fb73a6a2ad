package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"gresgen/internal/text"
)

// maxSize is the limit on an inventory's JSON; a node with 56 slices takes 20 KiB.
const maxSize = 1 * text.MiB

// Read decodes and validates an inventory. Fields that it does not know are
// ignored, so that a later gresgen can add facts without a new version.
func Read(r io.Reader) (*Inventory, error) {
	data, err := text.Read(r, maxSize)
	if err != nil {
		return nil, err
	}
	if start := bytes.TrimSpace(data); len(start) == 0 {
		return nil, errors.New("it is empty; save the output of `gresgen probe` again")
	} else if start[0] != '{' {
		return nil, errors.New("it is no JSON object, so not an inventory; make one with `gresgen probe`")
	}
	var inv Inventory
	err = json.Unmarshal(data, &inv)
	if err != nil {
		// A later version may not fit these types, and that is the better message.
		var head struct{ Version int }
		_ = json.Unmarshal(data, &head)
		inv.Version = head.Version
	}
	switch {
	case inv.Version > Version:
		return nil, fmt.Errorf("it has version %d, newer than the %d that this gresgen reads; upgrade gresgen", inv.Version, Version)
	case err != nil:
		return nil, explain(err, data)
	case inv.Version < 1 || inv.GPUs == nil:
		return nil, errors.New(`it lacks "version" or "gpus", so it is not an inventory; make one with ` + "`gresgen probe`")
	}
	inv.Sort()
	if err := inv.Validate(); err != nil {
		return nil, err
	}
	return &inv, nil
}

func explain(err error, data []byte) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	var whole json.RawMessage
	if errors.Is(json.NewDecoder(bytes.NewReader(bytes.TrimSpace(data))).Decode(&whole), io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is cut short at line %d; save the output of `gresgen probe` again", line(int64(len(data))))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON: %w", line(syntax.Offset), err)
	}
	if kind, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %q cannot be a JSON %s", line(kind.Offset), kind.Field, kind.Value)
	}
	return err
}

var (
	// inner matches a line break that is too deep to be worth a line: inside a
	// list of CPU groups, or between the facts of a GPU or slice.
	inner = regexp.MustCompile(`\n\t{3,}|\n\t\t([]}])`)
	// ownLine matches the places in a GPU where a line break helps.
	ownLine = regexp.MustCompile(`,?\n\t\t\t("pci"|"architecture"|"display_active"|"nvlinks"|"slices"|\t\{\n\t+"index")`)
)

// JSON returns the inventory as JSON with a few lines for each GPU.
func (inv *Inventory) JSON() ([]byte, error) {
	whole := *inv
	if whole.GPUs == nil {
		whole.GPUs = []GPU{}
	}
	data, err := json.MarshalIndent(&whole, "", "\t")
	if err != nil {
		return nil, err
	}
	// JSON strings hold no raw line break or tab, so these touch only layout.
	data = ownLine.ReplaceAllFunc(data, func(match []byte) []byte {
		return bytes.Replace(match, []byte("\n\t\t\t"), []byte("\n     "), 1)
	})
	data = bytes.ReplaceAll(data, []byte(",\n\t\t\t"), []byte(", \n\t\t\t"))
	data = inner.ReplaceAll(data, []byte("$1"))
	return append(bytes.ReplaceAll(data, []byte("\t"), []byte("  ")), '\n'), nil
}
