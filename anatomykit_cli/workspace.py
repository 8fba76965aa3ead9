from anatomykit.scene.workspace import Workspace as Workspace
