package errlist_test

import (
	"errors"
	"io/fs"
	"testing"

	"gresgen/internal/text/errlist"
)

func TestAPrefixGoesBeforeEachOfTheJoinedErrors(t *testing.T) {
	nested := errors.Join(errors.New("first"), errors.Join(nil, fs.ErrNotExist))
	err := errlist.Prefix("a.json", nested)
	if want := "a.json: first\na.json: file does not exist"; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
	if parts := errlist.Split(err); len(parts) != 2 || !errors.Is(parts[1], fs.ErrNotExist) {
		t.Errorf("the parts are %q", parts)
	}
}

func TestAPrefixMakesNoErrorOfNone(t *testing.T) {
	if err := errlist.Prefix("a.json", nil); err != nil {
		t.Errorf("got %v", err)
	}
}
