"""A real Redmine server on loopback, from Debian's package, with a project called desk."""

import os
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from tests.support import require
from tests.support.process import free_port, launch

_PROGRAM = Path("/usr/share/redmine")
_SERVE = """
webrick = Gem::Specification.find_by_name("webrick").full_require_paths # Redmine's bundle has no web server
Dir.chdir(ARGV[0])
require "./config/environment"
$LOAD_PATH.concat(webrick)
ActiveRecord::Migration.verbose = false
ActiveRecord::Base.connection.migration_context.migrate
ActiveRecord::Base.connection.schema_cache.clear!
ActiveRecord::Base.descendants.each(&:reset_column_information)
Redmine::DefaultData::Loader.load("en")
Attachment.storage_path = ARGV[2]
Setting.rest_api_enabled = "1"
Setting.attachment_max_size = "100"
Setting.notified_events = []
Project.create!(name: "Desk", identifier: "desk", trackers: Tracker.all, enabled_module_names: ["issue_tracking"])
User.current = User.find_by_login("admin").tap { |admin| admin.update!(must_change_passwd: false) }
key = User.current.api_key
ready = -> { puts "The key is #{key}"; $stdout.flush }
Rack::Handler::WEBrick.run(Rails.application, Host: "127.0.0.1", Port: ARGV[1], AccessLog: [], StartCallback: ready)
"""


@asynccontextmanager
async def redmine():
    """Gives a client that is signed in, the server's root, and its key."""
    require(_PROGRAM.is_dir(), "redmine")
    port = free_port()
    with tempfile.TemporaryDirectory(dir=os.environ.get("PYTEST_DEBUG_TEMPROOT")) as folder:
        place = {"RAILS_ENV": "production", "DATABASE_URL": f"sqlite3:{folder}/redmine.db", "SECRET_KEY_BASE": "a" * 64}
        async with launch("-e", _SERVE, _PROGRAM, port, folder, command=["ruby"], **place) as server:
            key = (await server.line("The key is")).split()[-1]
            root = f"http://127.0.0.1:{port}"
            async with aiohttp.ClientSession(root, headers={"X-Redmine-API-Key": key}, raise_for_status=True) as client:
                yield client, root, key
