# The files, here and on other hosts. File number N has its path, its two checksums, its kind and
# its part of the patch in $work/N.*. "from" and "to" are old and new, or the reverse on the way back.

# A file travels in numbered parts, since a command's length is limited. Each function is safe
# to run twice at once, which happens on a host that is listed under two names.
# shellcheck disable=SC2016 # This runs on other hosts too.
file_functions='
sum_of() { if [ -e "$1" ]; then sha256sum <"$1" | cut -c 1-64; else echo missing; fi; }
state_of() {
	case $(sum_of "$1") in
	"$3") echo done ;;
	"$2") echo due ;;
	missing) echo missing ;;
	*) if grep -qiE "^[^#]*NodeName *=" "$1"; then echo other; else echo unnamed; fi ;;
	esac
}
beside() { printf "%s.gresgen-%s-" "$(readlink -f "$1")" "$(uname -n)"; }
begin() { rm -f "$(beside "$1")".*; }
add() { echo "$3" >"$(beside "$1").part$2"; }
finish() {
	stem=$(beside "$1")
	next=$stem.next$$
	[ ! -e "$1" ] || cp -p "$1" "$next"
	cat "$stem".part* | base64 -d | gunzip >"$next"
	[ -e "$1" ] || chmod 644 "$next"
	case $(state_of "$@")/$3 in
	due/missing) rm "$1" ;;
	due/"$(sum_of "$next")") mv "$next" "$(readlink -f "$1")" ;;
	esac
	rm -f "$next" "$stem".part*
	[ "$(state_of "$@")" = done ]
}'
eval "$file_functions"

# changes PATH KIND OLD-CHECKSUM NEW-CHECKSUM takes a file's patch from standard input.
changes() {
	file_numbers="$file_numbers $((last_number += 1))"
	say "$1" >"$work/$last_number.path"
	say "$2" >"$work/$last_number.kind"
	say "$3" >"$work/$last_number.sum-old"
	say "$4" >"$work/$last_number.sum-new"
	cat >"$work/$last_number.patch"
}

open_file() {
	path=$(cat "$work/$1.path")
	kind=$(cat "$work/$1.kind")
	from_sum=$(cat "$work/$1.sum-$from")
	to_sum=$(cat "$work/$1.sum-$to")
}

# prepare_file N makes the text that the file is to have, and reports whether it has that already.
prepare_file() {
	open_file "$1"
	wanted=$work/$1.wanted
	: >"$wanted"
	[ ! -e "$path" ] || cat "$path" >"$wanted"
	case $(state_of "$path" "$from_sum" "$to_sum") in
	done) return 0 ;;
	due) ;;
	*) stop "$path is neither as it was nor as it should become. Undo the other edit, or make a new script." ;;
	esac
	direction=--forward
	[ "$to" = new ] || direction=--reverse
	patch --binary --silent --force "$direction" "$wanted" "$work/$1.patch" || stop "the patch does not fit $path"
	[ "$to_sum" = missing ] || [ "$(sum_of "$wanted")" = "$to_sum" ] || stop "the patch for $path has been altered"
	return 1
}

# compare_copies N puts the hosts whose copy is to be replaced into the set N.due.
compare_copies() {
	open_file "$1"
	if [ "$kind" = gres ]; then
		expand "$own_gres_conf" >"$work/own"
	else
		: >"$work/own"
	fi
	except own <"$work/with-copies" >"$work/compared"
	ask compared "$(as_command state_of "$path" "$from_sum" "$to_sum")" >"$work/answers"
	answering due >"$work/$1.due"
	{
		answering due
		answering "done"
		if [ "$kind" = gres ]; then
			# A file that names no node is the node's own, and a node that does not change needs none.
			answering unnamed
			answering missing | except held
		fi
	} >"$work/understood"
	except understood <"$work/compared" >"$work/failed"
	[ ! -s "$work/failed" ] || stop "$path on $(compress failed) is neither as it was nor as it should become." \
		"Give it the controller's file, or name the node in SKIP_NODES."
}

# install_file N
install_file() {
	open_file "$1"
	gzip <"$work/$1.wanted" | base64 -w 60000 >"$work/parts"
	if [ "$(sum_of "$path")" != "$to_sum" ]; then
		begin "$path"
		cp "$work/parts" "$(beside "$path").part"
		finish "$path" "$from_sum" "$to_sum" || stop "cannot replace $path"
	fi
	# Hosts that share the controller's directory have the file now.
	ask "$1.due" "$(as_command state_of "$path" "$from_sum" "$to_sum")" >"$work/answers"
	answering "done" >"$work/understood"
	except understood <"$work/$1.due" >"$work/receivers"
	cannot="cannot replace $path on"
	run_on receivers "$(as_command begin "$path")" || stop "$cannot $(compress failed)"
	nl -n rz "$work/parts" >"$work/numbered"
	while read -r place part; do
		run_on receivers "$(as_command add "$path" "$place" "$part")" || stop "$cannot $(compress failed)"
	done <"$work/numbered"
	run_on receivers "$(as_command finish "$path" "$from_sum" "$to_sum")" || stop "$cannot $(compress failed)"
}
