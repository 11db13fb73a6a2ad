package edit_test

import (
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

func withGres(t *testing.T, content, node, gres string) string {
	t.Helper()
	files := slurm.Files{"slurm.conf": content}
	conf, err := slurm.ReadConf(files, "slurm.conf", ".", slurm.Newest)
	if err != nil || len(conf.Errors) > 0 {
		t.Fatal(err, conf.Errors)
	}
	editor := edit.New(files)
	lines := editor.NodeLines(conf)
	lines.Set(node, "Gres", gres)
	lines.Apply()
	return editor.Content("slurm.conf")
}

func TestANodeLineIsSplitForOneNodeAndMergedAgain(t *testing.T) {
	for name, c := range map[string]struct{ whole, split string }{
		"lists": {
			"NodeName=n[1-4] NodeAddr=10.0.0.[7-10] NodeHostname=h[01-04]-ib Port=6001-6004 Gres=gpu:2\n",
			"NodeName=n1 NodeAddr=10.0.0.7 NodeHostname=h01-ib Port=6001 Gres=gpu:2\n" +
				"NodeName=n2 NodeAddr=10.0.0.8 NodeHostname=h02-ib Port=6002 Gres=gpu:1\n" +
				"NodeName=n[3-4] NodeAddr=10.0.0.[9-10] NodeHostname=h[03-04]-ib Port=6003-6004 Gres=gpu:2\n",
		},
		"one port for all": {
			"NodeName=n[1-2] Port=6001 Gres=gpu:2\n",
			"NodeName=n1 Port=6001 Gres=gpu:2\nNodeName=n2 Port=6001 Gres=gpu:1\n",
		},
		"an empty list": {
			"NodeName=n[1-2] NodeAddr=\"\" Gres=gpu:2\n",
			"NodeName=n1 NodeAddr=\"\" Gres=gpu:2\nNodeName=n2 NodeAddr=\"\" Gres=gpu:1\n",
		},
		"nodes out of order": {
			"NodeName=n[5,3,2] Gres=gpu:2\n",
			"NodeName=n[5,3] Gres=gpu:2\nNodeName=n2 Gres=gpu:1\n",
		},
		"a default": {
			"NodeName=DEFAULT Gres=gpu:2\nNodeName=n[2-4] Weight=1\n",
			"NodeName=DEFAULT Gres=gpu:2\nNodeName=n2 Weight=1 Gres=gpu:1\nNodeName=n[3-4] Weight=1\n",
		},
		"continuation, quotes and CRLF": {
			"NodeName=n[1-2] \\\r\n  gres=\"gpu:2\" # old\r\n",
			"NodeName=n1 \\\r\n  gres=\"gpu:2\" # old\r\nNodeName=n2 \\\r\n  gres=\"gpu:1\" # old\r\n",
		},
		"no last line end": {
			"NodeName=n[1-2] Gres=gpu:2",
			"NodeName=n1 Gres=gpu:2\nNodeName=n2 Gres=gpu:1",
		},
		"lines that are apart on purpose": {
			"NodeName=n[1-2] Gres=gpu:2\n\nNodeName=n3 Gres=gpu:2\nNodeName=n4 Gres=gpu:2\n",
			"NodeName=n1 Gres=gpu:2\nNodeName=n2 Gres=gpu:1\n\nNodeName=n3 Gres=gpu:2\nNodeName=n4 Gres=gpu:2\n",
		},
	} {
		if got := withGres(t, c.whole, "n2", "gpu:1"); got != c.split {
			t.Errorf("%s: split into\n%s\nwant\n%s", name, got, c.split)
		}
		if got := withGres(t, c.split, "n2", "gpu:2"); got != c.whole {
			t.Errorf("%s: merged into\n%s\nwant\n%s", name, got, c.whole)
		}
	}
}

func TestAChangedNodeJoinsALineInThatLinesWords(t *testing.T) {
	const theirs = " Weight=5   Gres=gpu:2\n"
	for _, old := range []string{
		"NodeName=n2 Gres=gpu:1 Weight=5\nNodeName=n3" + theirs,
		"NodeName=n3" + theirs + "NodeName=n2 Gres=gpu:1 Weight=5\n",
	} {
		if got := withGres(t, old, "n2", "gpu:2"); !strings.HasSuffix(got, "]"+theirs) {
			t.Errorf("got\n%s", got)
		}
	}
}

func TestANewNodeJoinsTheLineThatItFollows(t *testing.T) {
	files := slurm.Files{"slurm.conf": "NodeName=n[1-2] Gres=gpu:2\n"}
	conf, err := slurm.ReadConf(files, "slurm.conf", ".", slurm.Newest)
	if err != nil {
		t.Fatal(err)
	}
	editor := edit.New(files)
	lines := editor.NodeLines(conf)
	lines.Add(conf.Defs[0], "n3", editor.Text(conf.Defs[0].Statement))
	lines.Apply()
	expectContent(t, editor, "slurm.conf", "NodeName=n[1-3] Gres=gpu:2\n")
}
