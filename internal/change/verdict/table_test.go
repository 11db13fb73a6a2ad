package verdict

import (
	"fmt"
	"testing"

	"gresgen/internal/change/impact"
	"gresgen/internal/testkit/expect"
)

func judged(command Command, kinds ...impact.Kind) Verdict {
	var found impact.Impact
	for _, kind := range kinds {
		found.Add(impact.Effect{Kind: kind, What: "it changes", Old: "Gres=gpu:2", New: "Gres=gpu:1"}, "n1", "n2")
	}
	return Judge(command, &found, true)
}

func TestNoKindHasTwoOutcomes(t *testing.T) {
	for _, command := range []Command{Sync, Migrate, Output} {
		isListed := map[impact.Kind]bool{}
		for _, kinds := range command.outcomes {
			for _, kind := range kinds {
				expect.Equal(t, fmt.Sprint("kind ", kind, " is listed twice"), isListed[kind], false)
				isListed[kind] = true
			}
		}
	}
}

func TestAChangedGresNeedsForceExceptInAScript(t *testing.T) {
	bySync := judged(Sync, impact.GresChanged)
	expect.Error(t, bySync.Allows(false), "n[1-2]: it changes\n  old: Gres=gpu:2\n  new: Gres=gpu:1\nmake sure")
	expect.NoError(t, bySync.Allows(true))
	expect.NoError(t, bySync.AllowsScript(false))
	expect.Error(t, judged(Migrate, impact.GresChanged).Allows(true), "nothing is changed")
	expect.Error(t, judged(Output, impact.GresChanged).Allows(false), "use `gresgen sync`")
	expect.NoError(t, judged(Output, impact.GresChanged).Allows(true))
}

func TestDamagedHardwareNeedsForceEvenInAScript(t *testing.T) {
	bySync := judged(Sync, impact.GresChanged, impact.LinksLost)
	expect.Error(t, bySync.AllowsScript(false), "needs your decision")
	expect.NoError(t, bySync.AllowsScript(true))
}

func TestAnEditNeverHarmsWhatItIsNotMeantFor(t *testing.T) {
	for _, kind := range []impact.Kind{
		impact.OtherNodeChanged, impact.NodeDropped, impact.CountsChanged, impact.KeysLost, impact.PriceChanged,
	} {
		expect.Error(t, judged(Sync, kind).AllowsScript(true), "n[1-2]: nothing is changed, since it changes")
		expect.Error(t, judged(Migrate, kind).Allows(true), "n[1-2]: nothing is changed, since it changes")
	}
}

func TestARefusalSaysWhetherItIsForANewError(t *testing.T) {
	expect.Error(t, judged(Sync, impact.NewError).Refusal, "since the result would have a new error: it changes")
}
