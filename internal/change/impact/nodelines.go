package impact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// What a change does to a node's line in slurm.conf.

func (c *comparison) compareNodeLines() {
	old := c.before.def
	fresh := c.after.def
	switch {
	case old == nil && fresh == nil:
	case old == nil:
		c.add(Effect{Kind: NodeAdded, What: "the node is new"})
	case fresh == nil:
		c.add(Dropped("Gres=" + old.Gres.Value))
	default:
		c.compareGres(old, fresh)
		if old.Counts != fresh.Counts {
			const what = "the sockets, cores or threads would change"
			c.add(Effect{Kind: CountsChanged, What: what, Old: fmt.Sprint(old.Counts), New: fmt.Sprint(fresh.Counts)})
		}
		c.compareFeatures(old, fresh)
		c.findLostKeys()
	}
}

// Dropped is the effect on a node that the new text is not for. Old is what the node had.
func Dropped(old string) Effect {
	return Effect{Kind: NodeDropped, What: "the node would be dropped", Old: old}
}

const otherGres = "the GRES, their types, counts or order would change"

func (c *comparison) compareGres(old, fresh *slurm.NodeDef) {
	if old.Offers.SameAs(fresh.Offers) {
		return
	}
	shown := func(def *slurm.NodeDef) string {
		if def.Gres.Value == "" {
			return "no Gres="
		}
		return "Gres=" + def.Gres.Value
	}
	c.add(Effect{Kind: GresChanged, What: otherGres, Old: shown(old), New: shown(fresh)})
	if !slices.Equal(old.Offers.Of(slurm.GPU), fresh.Offers.Of(slurm.GPU)) {
		c.add(typeMapChanged)
	}
}

func (c *comparison) compareFeatures(old, fresh *slurm.NodeDef) {
	oldList := old.Text("Features")
	freshList := fresh.Text("Features")
	if lost := lostItems(oldList, freshList); len(lost) > 0 {
		effect := Effect{Kind: FeaturesLost, What: "Features= loses " + strings.Join(lost, ",")}
		if freshList != "" {
			effect.Fix = "if features of your own start with gresgen's prefix, choose another --feature-prefix"
		}
		c.add(effect)
	}
	if oldList != freshList {
		c.add(Effect{Kind: FeaturesChanged, What: "Features= changes"})
		return
	}
	isNewType := func(entry slurm.GresEntry) bool { return !slices.ContainsFunc(old.Offers, entry.SameKey) }
	namesHardware := func(feature string) bool {
		isType := func(entry slurm.GresEntry) bool { return strings.EqualFold(entry.Type, feature) }
		isOldType := slices.ContainsFunc(old.Offers, isType) && !slices.ContainsFunc(fresh.Offers, isType)
		return isOldType || strings.HasPrefix(feature, slurm.DefaultFeaturePrefix)
	}
	if slices.ContainsFunc(fresh.Offers.Of(slurm.GPU), isNewType) && slices.ContainsFunc(old.Features(), namesHardware) {
		c.add(Effect{
			Kind: FeaturesStale,
			What: "the GPU types change, but Features=" + oldList + " stays",
			Fix:  "if that is no longer true, update it by hand or with --feature",
		})
	}
}

// findLostKeys is for the keys that say nothing about the hardware.
func (c *comparison) findLostKeys() {
	var lost []string
	for key, value := range c.before.keys {
		isImplied := key == "state" && strings.EqualFold(value, "UNKNOWN") || key == "nodehostname" && value == c.Name
		if value == c.after.keys[key] || isImplied || slurm.IsHardwareKey(key) || key == "features" {
			continue
		}
		word, _ := slurm.NodeKey.Find(key)
		lost = append(lost, cmp.Or(word.Name, key)+"="+c.before.def.Text(key))
	}
	if len(lost) > 0 {
		slices.Sort(lost)
		c.add(Effect{Kind: KeysLost, What: "keys of the node line would be lost", Old: strings.Join(lost, " ")})
	}
}
