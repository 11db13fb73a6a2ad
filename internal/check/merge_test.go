package check

import "testing"

func TestAFindingIsNewOnceSlurmRefusesWhatItAccepted(t *testing.T) {
	judged := func(isRefused bool) Judgement {
		found := Finding{Rule: "count-low", Severity: Error, Refused: isRefused}
		return Judgement{findings: []finding{{Finding: found}}}
	}
	for _, c := range []struct{ before, after, isNew bool }{
		{before: false, after: false, isNew: false},
		{before: false, after: true, isNew: true},
		{before: true, after: false, isNew: false},
		{before: true, after: true, isNew: false},
	} {
		fresh, old := judged(c.after).Since(func() Judgement { return judged(c.before) })
		if len(fresh)+len(old) != 1 || (len(fresh) == 1) != c.isNew {
			t.Errorf("%+v: got the new findings %v, and the old ones %v", c, fresh, old)
		}
	}
}
