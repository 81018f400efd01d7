"""How each kind of plugin is launched. `plugins.kinds` registers them; docs/kinds.md describes them."""
