const [shown, all] = data;
begin("Query", [[all, "rows"], [shown.columns.length, "columns"]]);
main.append(el("h2", shown.rows.length < all ? `The first ${brief(shown.rows.length)} rows` : "Rows"), table(shown));
