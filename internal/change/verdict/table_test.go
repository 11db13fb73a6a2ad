package verdict

import (
	"slices"
	"strings"
	"testing"

	"gresgen/internal/change/impact"
)

func TestEveryKindHasAnOutcomeForEveryCommand(t *testing.T) {
	for kind, row := range table {
		if slices.Contains(row[:], 0) {
			t.Errorf("kind %d has the row %v", kind, row)
		}
	}
}

func TestAChangedGresNeedsForceExceptInAScript(t *testing.T) {
	var found impact.Impact
	found.Add(
		impact.Effect{Kind: impact.GresChanged, What: "it changes", Old: "Gres=gpu:2", New: "Gres=gpu:1"},
		"n1",
		"n2",
	)
	for _, c := range []struct {
		command          Command
		plain, withForce string
	}{
		{command: Sync, plain: "n[1-2]: it changes\n  old: Gres=gpu:2\n  new: Gres=gpu:1\nmake sure"},
		{command: Script},
		{command: Migrate, plain: "nothing is changed", withForce: "nothing is changed"},
		{command: Output, plain: "use `gresgen sync`"},
	} {
		for isForced, want := range map[bool]string{false: c.plain, true: c.withForce} {
			err := Judge(c.command, &found, true).Allows(isForced)
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("command %d with force %t: got %v, want %q", c.command, isForced, err, want)
			}
		}
	}
}

func TestARefusalSaysWhetherItIsForANewError(t *testing.T) {
	for kind, want := range map[impact.Kind]string{
		impact.NewError:     "nothing is changed, since the result would have a new error: it breaks",
		impact.PriceChanged: "nothing is changed, since it breaks",
	} {
		var found impact.Impact
		found.Add(impact.Effect{Kind: kind, What: "it breaks"})
		if err := Judge(Sync, &found, true).Refusal; err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
