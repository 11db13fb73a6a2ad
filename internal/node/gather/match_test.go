package gather_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/node/gather"
	"gresgen/internal/slurm"
)

func match(t *testing.T, stream string, choice gather.Choice) (gather.Matched, error) {
	t.Helper()
	const nodes = "NodeName=g[1-3] Gres=gpu:1\nNodeName=viz NodeHostname=desk Gres=gpu:1\nNodeName=cpu1\n"
	site, err := slurm.Load(
		slurm.Files{"slurm.conf": nodes, "gres.conf": "", "cgroup.conf": ""},
		"slurm.conf",
		"",
		2411,
	)
	if err != nil {
		t.Fatal(err)
	}
	return gather.Match(site, slices.Collect(gather.Read([]string{gather.Stdin}, strings.NewReader(stream))), choice)
}

func TestALabelThatIsNotItsHostsNameIsNeverTakenInSilence(t *testing.T) {
	for _, c := range []struct{ label, host, want string }{
		{"g1", "g1", "[g1] [] <nil>"},
		{"viz", "desk", "[viz] [] <nil>"},
		{"g2", "image", "[g2] [the host g2 says that it is image, and is taken for the node g2] <nil>"},
		{"g1-ib", "g1", "[g1] [the host g1-ib says that it is g1, and is taken for the node g1] <nil>"},
		{"g2", "g1", "[g1] [] stdin (g2): the host g2 says that it is g1, and slurm.conf has both"},
	} {
		matched, err := match(t, c.label+": "+strings.ReplaceAll(probe(t, c.host), "\n", ""), gather.Choice{})
		if got := fmt.Sprint(slurm.NamesOf(matched.Targets), matched.Notices, err); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestOnlyTheChosenNodesAreMatchedOrMissed(t *testing.T) {
	stream := probe(t, "g1") + probe(t, "g2") + probe(t, "retired")
	for want, choice := range map[string]gather.Choice{
		"[g1 g2 retired] [] <nil>":       {},
		"[g1 g2 retired] [g3 viz] <nil>": {IsFleet: true},
		"[g2] [g3 typo] <nil>":           {IsFleet: true, Only: []string{"cpu1", "g2", "g3", "typo"}},
		"[] [g3] --nodes: there is no":   {Only: []string{"g3"}},
	} {
		matched, err := match(t, stream, choice)
		if got := fmt.Sprint(slurm.NamesOf(matched.Targets), matched.Missing, err); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
