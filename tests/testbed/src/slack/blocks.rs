//! Block Kit's limits, for the kinds of block that Paddock sends, and what Slack reads as markup.

use serde_json::Value;

/// A message's text and blocks, and the `<...>` sequences in whatever Slack parses.
pub fn read(arguments: &Value) -> Result<(String, Value, Vec<String>), &'static str> {
    let (text, blocks) = (arguments["text"].as_str().ok_or("no_text")?, &arguments["blocks"]);
    let listed = blocks.as_array().map_or(&[][..], Vec::as_slice);
    if listed.len() > 50 || !listed.iter().all(is_valid) {
        return Err("invalid_blocks");
    }
    let objects =
        listed.iter().flat_map(|block| block["fields"].as_array().into_iter().flatten().chain([&block["text"]]));
    // Plain text too, which is the harder reading of Slack's docs.
    let texts = objects.filter_map(|object| object["text"].as_str()).chain([text]);
    let markup =
        texts.flat_map(|text| text.split('<').skip(1)).filter_map(|rest| Some(rest.split_once('>')?.0.to_owned()));
    Ok((text.into(), blocks.clone(), markup.collect()))
}

fn is_valid(block: &Value) -> bool {
    let all = |list: &Value, most, test: fn(&Value) -> bool| {
        list.as_array().is_some_and(|items| (1..=most).contains(&items.len()) && items.iter().all(test))
    };
    match block["type"].as_str() {
        Some("section") => {
            is_text(&block["text"], 3000)
                && (block["fields"].is_null() || all(&block["fields"], 10, |field| is_text(field, 2000)))
        }
        Some("actions") => all(&block["elements"], 25, |button| {
            let labelled = button["text"]["type"] == "plain_text" && is_text(&button["text"], 75);
            button["type"] == "button" && labelled && fits(&button["action_id"], 255) && fits(&button["value"], 2000)
        }),
        _ => false,
    }
}

fn is_text(object: &Value, limit: usize) -> bool {
    let stray = if object["type"] == "mrkdwn" { "emoji" } else { "verbatim" };
    matches!(object["type"].as_str(), Some("mrkdwn" | "plain_text"))
        && object[stray].is_null()
        && fits(&object["text"], limit)
}

fn fits(text: &Value, limit: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=limit).contains(&text.chars().count()))
}
