package report

import "testing"

func TestTheStepsComeInOrderAndQuoteTheirNodes(t *testing.T) {
	rollout := Rollout{Drain: []string{"n2", "n1"}, Install: []string{"copy"}, Restart: []string{"it's"}}
	const want = `
1. drain, and wait for the jobs to end: scontrol update NodeName='n[1-2]' State=DRAIN Reason=gresgen
2. copy
3. on the controller: systemctl restart slurmctld
4. on the nodes: pdsh -w 'it'\''s' systemctl restart slurmd
5. resume, once the nodes have registered: scontrol update NodeName='n[1-2]' State=RESUME`
	if got := rollout.Steps(); got != want {
		t.Errorf("got%s\nwant%s", got, want)
	}
}

func TestANoticeAboutManyNodesComesOnce(t *testing.T) {
	var notices Notices
	for _, node := range []string{"n2", "n1", "n2"} {
		notices.Warn(node, "too hot")
	}
	if got := notices.All(true); len(got) != 1 || got[0].Text != "n[1-2]: too hot" {
		t.Errorf("got %v", got)
	}
}
