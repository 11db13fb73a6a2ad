// Package gpuname reads the names that NVIDIA and sites give to GPU models and
// MIG profiles, and says what a type name claims about a device.
package gpuname

import (
	"slices"
	"strings"
	"unicode"

	"gresgen/internal/text"
)

// Words cuts a name into its runs of letters and digits, in lower case.
func Words(name string) []string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.FieldsFunc(strings.ToLower(name), isSeparator)
}

// Bare returns a name's letters and digits, in lower case.
func Bare(name string) string { return strings.Join(Words(name), "") }

const digits = "0123456789"

func isNumber(s string) bool { return s != "" && strings.Trim(s, digits) == "" }

func isBrand(word string) bool {
	return slices.Contains([]string{"nvidia", "tesla", "geforce", "quadro", "grid"}, word)
}

// isMemory matches 40gb and 40g.
func isMemory(word string) bool {
	number, found := strings.CutSuffix(strings.TrimSuffix(word, "b"), "g")
	return found && isNumber(number)
}

// formFactor returns pcie, sxm or nvl if the word names one of them.
func formFactor(word string) string {
	if word == "pcie" || word == "nvl" {
		return word
	}
	if strings.TrimRight(word, digits) == "sxm" {
		return "sxm"
	}
	return ""
}

// isDetail matches the words that tell variants of one model apart.
func isDetail(word string) bool {
	isMemoryKind := strings.TrimRight(strings.TrimSuffix(word, "e"), digits) == "hbm"
	isEdition := slices.Contains([]string{"generation", "server", "workstation", "edition"}, word)
	return isMemory(word) || formFactor(word) != "" || isMemoryKind || isEdition
}

// Short returns the shortest usual name of a model, such as a100.
func Short(model string) string {
	model, _, _ = strings.Cut(model, "-")
	words := slices.DeleteFunc(Words(model), func(word string) bool { return isBrand(word) || isDetail(word) })
	return strings.Join(words, "")
}

// Detailed returns a model's name with all but its brand, such as a100_sxm4_40gb.
func Detailed(model string) string {
	return strings.Join(slices.DeleteFunc(Words(model), isBrand), "_")
}

// IsFull reports whether a type starts with a brand, as AutoDetect's names do.
func IsFull(typ string) bool {
	words := Words(typ)
	return len(words) > 1 && isBrand(words[0])
}

// dataCenterModels are the names that no site would use for anything but a GPU model.
var dataCenterModels = strings.Fields(`k20 k40 k80 m40 m60 p40 p100 v100 t4 a10 a16 a30 a40 a100 a800
	l4 l20 l40 h20 h100 h200 h800 gh200 b100 b200 b300 gb10 gb200 gb300
	k10 t400 t600 t1000 p400 p600 p620 p1000 p2000 p4000 p5000 p6000`)

// geForceNumber matches the numbers that name a model without their series, such as 3090.
var geForceNumber = text.LazyRegexp(`^[1-5]0[5-9]0$`)

// designations returns the model numbers in a name: a100 in nvidia_a100-pcie,
// 2080 in rtx2080ti, a6000 in "RTX A6000". Letters after the number are dropped: see markOfModel.
func designations(name string) []string {
	var found []string
	// Titans have no number. The word alone could be a name of the site's own.
	for _, titan := range []string{"titanx", "titanv", "titanrtx"} {
		if strings.Contains(Bare(name), titan) {
			found = append(found, "titan")
		}
	}
	afterSeries := false
	for _, word := range Words(name) {
		inSeries := afterSeries
		for _, series := range []string{"rtxpro", "rtx", "gtx", "gt", "pro"} {
			if rest, has := strings.CutPrefix(word, series); has {
				word = rest
				inSeries = true
			}
		}
		afterSeries = inSeries && word == ""
		stem := strings.TrimRightFunc(word, unicode.IsLetter)
		number := strings.TrimPrefix(stem, "a")
		isWorkstation := stem != number && len(number) == 4
		isSeriesNumber := inSeries && len(number) >= 3 || geForceNumber().MatchString(stem)
		if slices.Contains(dataCenterModels, stem) || isNumber(number) && (isWorkstation || isSeriesNumber) {
			found = append(found, stem)
		}
	}
	return found
}

// withoutProfile returns the part of a type that is about the model.
func withoutProfile(typ string) string {
	if _, spelled := FindProfile(typ); spelled != "" {
		return strings.Replace(typ, spelled, "", 1)
	}
	return typ
}

// NamesAModel reports whether a type has a model number, unlike a name of the
// site's own such as "teaching".
func NamesAModel(typ string) bool { return len(designations(withoutProfile(typ))) > 0 }

// Contradicts reports whether a type names another model, or another variant of
// the same model. A name of the site's own contradicts nothing.
func Contradicts(typ, model string) bool {
	typ = withoutProfile(typ)
	claimed := designations(typ)
	if len(claimed) == 0 || engineeringName().MatchString(model) {
		return false
	}
	modelWords := Words(model)
	// Sites call the H100 inside a GH200 h100, and the B200 inside a GB200 b200.
	isTrue := func(designation string) bool {
		return slices.ContainsFunc(slices.Concat(designations(model), modelWords), func(actual string) bool {
			return actual == designation || actual == "g"+designation || actual == "gh200" && designation == "h100"
		})
	}
	if !slices.ContainsFunc(claimed, isTrue) || hasMarksBeyond(typ, model) {
		return true
	}
	memory := func(word string) string {
		if isMemory(word) {
			return strings.TrimRight(word, "gb")
		}
		return ""
	}
	// The size in a GH200's name is not that of its GPU's memory.
	comparesMemory := !slices.Contains(modelWords, "gh200")
	return comparesMemory && differIn(memory, Words(typ), modelWords) || differIn(formFactor, Words(typ), modelWords)
}

// engineeringName matches what some boards report in place of a model, such as "NVIDIA PG509-210".
var engineeringName = text.LazyRegexp(`(?i)\bPG\d{3}\b|Graphics Device`)

// markOfModel matches what makes another model of one number: 2080 Ti, L40S, RTX PRO 6000 or RTX 6000 Ada.
// An S elsewhere may be a plural, and Ada is also the architecture of cards that lack the word.
var markOfModel = text.LazyRegexp(`\d ?(ti|super)(?: ?(super))?\b|(?:l40|v100|[1-5]0[5-9]0) ?(s)\b|(pro) ?\d|000 ?(ada)|(ada) ?\d+00`)

func marksOf(name string) (marks []string) {
	for _, match := range markOfModel().FindAllStringSubmatch(strings.Join(Words(name), " "), -1) {
		for _, mark := range match[1:] {
			if mark != "" {
				// A 2080 Super is often called 2080s.
				marks = append(marks, strings.TrimSuffix(mark, "uper"))
			}
		}
	}
	return marks
}

// hasMarksBeyond reports whether one name has a mark that another lacks.
func hasMarksBeyond(name, other string) bool {
	others := marksOf(other)
	return slices.ContainsFunc(marksOf(name), func(mark string) bool { return !slices.Contains(others, mark) })
}

// NamesPlainModel reports whether a type is the name of the model without its Ti, S, PRO or Ada.
// A site may mean that, but a job cannot tell it from the plain one. A V100S is commonly called v100.
func NamesPlainModel(typ, model string) bool {
	typ = withoutProfile(typ)
	claimed := designations(typ)
	return len(claimed) > 0 && !slices.Contains(claimed, "v100") && hasMarksBeyond(model, typ)
}

// differIn reports whether both names state a detail, and state it differently.
func differIn(detail func(word string) string, a, b []string) bool {
	stated := func(words []string) string {
		for _, word := range words {
			if value := detail(word); value != "" {
				return value
			}
		}
		return ""
	}
	return stated(a) != "" && stated(b) != "" && stated(a) != stated(b)
}

// Fits reports whether a type is a name for this model: it is made of the model's
// own words, and they include its number. So h100 and h100_80gb fit an
// "NVIDIA H100 80GB HBM3", but a10 does not fit an A100, nor rtx any one card.
func Fits(typ, model string) bool {
	rest := Bare(withoutProfile(typ))
	modelWords := Words(model)
	// Longer words go first, so that "a100" is not taken for "a10" and a rest.
	slices.SortFunc(modelWords, func(a, b string) int { return len(b) - len(a) })
	identified := false
	for rest != "" {
		word := leadingWord(rest, modelWords)
		if word == "" {
			return false
		}
		rest = rest[len(word):]
		isNumbered := strings.ContainsAny(word, digits) && !isDetail(word) && slices.Contains(modelWords, word)
		identified = identified || isNumbered || word == "titan"
	}
	return identified
}

// leadingWord returns the model's word, or a usual short form of it, that text starts with.
func leadingWord(text string, modelWords []string) string {
	for _, word := range modelWords {
		forms := []string{word, formFactor(word)}
		if isMemory(word) {
			forms = append(forms, strings.TrimSuffix(word, "b"), strings.TrimRight(word, "gb"))
		}
		for _, form := range forms {
			if form != "" && strings.HasPrefix(text, form) {
				return form
			}
		}
	}
	return ""
}
