# What a renamed type leaves behind outside Slurm's files.

# list_pending OLD NEW
list_pending() {
	fields=JobID:\|,UserName:\|,tres-per-job:\|,tres-per-node:\|,tres-per-socket:\|,tres-per-task:\|
	squeue --all --noheader --states=PENDING --Format="$fields" >"$work/pending" || stop "cannot list the jobs"
	awk -F '|' -v old="$1" -v new="$2" '{
		asked = tolower($0)
		gsub(/[|,=]/, ":", asked)
		if (index(asked, "gpu:" tolower(old) ":"))
			printf "job %s of %s is pending and asks for %s, which becomes %s\n", $1, $2, old, new
	}' "$work/pending"
}

# limit_commands ENTITY COLUMNS KEYS OLD NEW reads rows of some columns, and then one for each key.
limit_commands() {
	awk -F '|' -v entity="$1" -v columns="$2" -v keys="$3" -v old="gres/gpu:$4" -v new="gres/gpu:$5" -v q="'" '
		function quoted(text) {
			gsub(q, q "\"" q "\"" q, text)
			return q text q
		}
		function limit(cell, tres,    items, i) {
			for (i = split(cell, items, ","); i > 0; i--)
				if (index(tolower(items[i]), tolower(tres) "=") == 1) return substr(items[i], length(tres) + 2)
			return ""
		}
		function owner() {
			if (entity == "qos") return "qos where " quoted("Name=" $1)
			where = " where " quoted("Cluster=" $1) " " quoted("Account=" $2)
			return $3 == "" ? "account" where : "user" where " " quoted("Name=" $3) " " quoted("Partition=" $4)
		}
		{
			for (k = split(keys, key, ","); k > 0; k--) {
				value = limit($(columns + k), old)
				if (value != "" && limit($(columns + k), new) == "")
					print "sacctmgr --immediate modify " owner() " set " quoted(key[k] "=" new "=" value)
			}
		}'
}

# follow_limits OLD NEW
follow_limits() {
	scontrol show config >"$work/config" || stop "the controller does not answer"
	grep -q '^AccountingStorageType *=.*slurmdbd' "$work/config" || return 0
	cluster=$(sed -n 's/^ClusterName *= //p' "$work/config")
	{
		sacctmgr --noheader --parsable2 show associations Cluster="$cluster" WOPLimits \
			Format="Cluster,Account,User,Partition,$association_limits" >"$work/associations" &&
			sacctmgr --noheader --parsable2 show qos Format="Name,$qos_limits" >"$work/qos"
	} || stop "cannot read the limits"
	limit_commands association 4 "$association_limits" "$1" "$2" <"$work/associations" >>"$work/commands"
	limit_commands qos 1 "$qos_limits" "$1" "$2" <"$work/qos" >>"$work/commands"
}

wait_for_limits() {
	[ -s "$work/commands" ] || return 0
	cat "$work/commands"
	stop "some limits name an old type, and no longer apply. Run the commands above."
}
