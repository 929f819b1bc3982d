// Entry point. Each module binds its part of the page, and renders it from `setup` and `status`.

import "./layout.js";
import "./playback.js";
import "./settings.js";
import "./shapes.js";
import "./tools.js";
import "./viewport.js";
import { connect } from "./api.js";

connect();
